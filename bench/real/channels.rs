//! Workers share a bounded channel and a map.
use std::collections::HashMap;
use std::sync::{mpsc, Mutex};

fn main() {
    let (sender, receiver) = mpsc::sync_channel::<u64>(256);
    let (receiver, counts) = (Mutex::new(receiver), Mutex::new(HashMap::new()));
    let next = || receiver.lock().unwrap().recv();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while let Ok(n) = next() {
                    let key = (0..500).fold(n, |x, _| (x * x + 1) % 1_000_003);
                    *counts.lock().unwrap().entry(key).or_insert(0u64) += 1;
                }
            });
        }
        (0..300_000).for_each(|n| sender.send(n).unwrap());
        drop(sender);
    });
    println!("{}", counts.lock().unwrap().len());
}
