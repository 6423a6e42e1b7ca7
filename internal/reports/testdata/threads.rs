// Starts one thread with a function and one with a closure. Each has a thread-local value to destroy.
use std::{hint::black_box, thread};

thread_local!(static SCRATCH: Vec<u8> = vec![1]);

#[inline(never)]
fn pump() {
    SCRATCH.with(|scratch| black_box(scratch.len()));
}

fn main() {
    thread::spawn(pump).join().unwrap();
    let count = black_box(3);
    let closure = move || {
        SCRATCH.with(|scratch| println!("{}", scratch.len() + count));
    };
    thread::spawn(closure).join().unwrap();
}
