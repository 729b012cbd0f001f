// A healthy service whose threads queue for Rust's locks, often for long. It prints "ready", runs
// until its input ends, and prints "right" if its books balance.
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, RwLock};
use std::thread::{self, sleep};
use std::time::Duration;

static STOPPING: AtomicBool = AtomicBool::new(false);
static DEBITS: Mutex<u64> = Mutex::new(0);
static CREDITS: Mutex<u64> = Mutex::new(0);
static POSTED: Condvar = Condvar::new();
static RATES: RwLock<u64> = RwLock::new(1);

fn post(round: u64) {
    let rate = RATES.read().unwrap();
    let mut debits = DEBITS.lock().unwrap();
    let mut credits = CREDITS.lock().unwrap();
    *debits += *rate;
    POSTED.notify_all();
    sleep(Duration::from_millis(round % 4 * 15));
    *credits += *rate;
}

fn audit(_: u64) {
    let _rate = RATES.read().unwrap();
    let debits = DEBITS.lock().unwrap();
    let (debits, _) = POSTED.wait_timeout(debits, Duration::from_millis(40)).unwrap();
    assert_eq!(*debits, *CREDITS.lock().unwrap());
}

fn reprice(round: u64) {
    *RATES.write().unwrap() = round;
    sleep(Duration::from_millis(20));
}

fn main() {
    let jobs: [fn(u64); 6] = [post, post, post, audit, audit, reprice];
    let threads = jobs.map(|job| {
        thread::spawn(move || (0..).take_while(|_| !STOPPING.load(SeqCst)).for_each(job))
    });
    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    STOPPING.store(true, SeqCst);
    threads.into_iter().for_each(|each| each.join().unwrap());
    assert_eq!(*DEBITS.lock().unwrap(), *CREDITS.lock().unwrap());
    println!("right");
}
