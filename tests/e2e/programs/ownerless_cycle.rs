// Beside a heartbeat, two threads deadlock on Rust's locks in the way that the argument names. With
// "retake" or "idle_pool" the program is healthy, and ends after two seconds.
use std::sync::{mpsc, Arc, Barrier, Condvar, Mutex, RwLock};
use std::thread::{sleep, spawn};
use std::time::Duration;

static MUTEXES: [Mutex<u32>; 2] = [Mutex::new(0), Mutex::new(0)];
static TABLE: RwLock<u32> = RwLock::new(0);
static CHANGED: Condvar = Condvar::new();

#[inline(never)]
fn nest(outer: usize, meeting: &Barrier) {
    let mut first = MUTEXES[outer].lock().unwrap();
    meeting.wait();
    *first += *MUTEXES[1 - outer].lock().unwrap();
}

#[inline(never)]
fn nest_reads(meeting: &Barrier) {
    let first = TABLE.read().unwrap();
    meeting.wait();
    loop {
        assert_eq!(*first, *TABLE.read().unwrap()); // blocks once the writer has queued
        sleep(Duration::from_millis(1));
    }
}

fn retake() {
    spawn(|| drop(CHANGED.wait_while(MUTEXES[0].lock().unwrap(), |ready| *ready == 0)));
    sleep(Duration::from_millis(200));
    let mut ready = MUTEXES[0].lock().unwrap();
    *ready = 1;
    CHANGED.notify_one();
    sleep(Duration::from_secs(2));
}

fn idle_pool() {
    let (_jobs, queue) = mpsc::channel::<u32>();
    let queue = Arc::new(Mutex::new(queue));
    for queue in [queue.clone(), queue.clone(), queue] {
        spawn(move || while queue.lock().unwrap().recv().is_ok() {});
    }
    sleep(Duration::from_secs(2));
}

fn main() {
    let meeting: &Barrier = Box::leak(Box::new(Barrier::new(2)));
    match std::env::args().nth(1).unwrap().as_str() {
        "retake" => return retake(),
        "idle_pool" => return idle_pool(),
        "mutex" => (spawn(|| nest(0, meeting)), spawn(|| nest(1, meeting))),
        _ => (
            spawn(|| nest_reads(meeting)),
            spawn(|| {
                meeting.wait();
                *TABLE.write().unwrap() += 1;
            }),
        ),
    };
    loop {
        sleep(Duration::from_millis(100));
    }
}
