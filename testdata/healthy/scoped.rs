//! Scoped threads whose thread_locals use each other with care, a caught panic, and a thread left running.
use std::cell::RefCell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

static DROPPED: AtomicU32 = AtomicU32::new(0);

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = SEEN.try_with(|seen| seen.borrow_mut().clear());
        DROPPED.fetch_add(1, Ordering::SeqCst);
    }
}

thread_local! {
    static GUARD: Guard = Guard;
    static SEEN: RefCell<Vec<u32>> = RefCell::new(Vec::new());
}

fn note(n: u32) {
    GUARD.with(|_| SEEN.with(|seen| seen.borrow_mut().push(n)));
}

fn main() {
    note(0);
    thread::scope(|scope| {
        let workers: Vec<_> = (1..4).map(|n| scope.spawn(move || note(n))).collect();
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
    // Unlike panic!, this prints no message, which would hold a thread id.
    let failed = thread::spawn(|| std::panic::resume_unwind(Box::new(()))).join().is_err();
    thread::spawn(|| loop {
        thread::park();
    });
    println!("{} dropped, failed: {failed}", DROPPED.load(Ordering::SeqCst));
}
