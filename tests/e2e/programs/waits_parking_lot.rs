// A thread in each wait of parking_lot. See test_waits.py for the comments.
use parking_lot::{Condvar, Mutex, RwLock};
use std::thread;

static LEDGER: Mutex<u32> = Mutex::new(0);
static ROUTES: RwLock<u32> = RwLock::new(0);
static INBOX: Mutex<bool> = Mutex::new(false);
static CHANGED: Condvar = Condvar::new();

fn spawn(name: &str, work: fn()) {
    thread::Builder::new().name(name.into()).spawn(work).unwrap();
}

fn main() {
    let _ledger = LEDGER.lock();
    let _routes = ROUTES.read();
    for name in ["locker1", "locker2"] {
        spawn(name, || {
            *LEDGER.lock() += 1; // locker1 locker2: mutex, parking_lot::Mutex, LEDGER
        });
    }
    spawn("writer", || {
        *ROUTES.write() += 1; // writer: rwlock, parking_lot::RwLock, ROUTES
    });
    while !ROUTES.is_locked_exclusive() {
        thread::yield_now();
    }
    spawn("reader", || {
        println!("{}", ROUTES.read()); // reader: rwlock, parking_lot::RwLock, ROUTES
    });
    spawn("sleeper", || {
        let mut inbox = INBOX.lock();
        while !*inbox {
            CHANGED.wait(&mut inbox); // sleeper: condvar, parking_lot::Condvar, CHANGED
        }
    });
    loop {
        thread::park();
    }
}
