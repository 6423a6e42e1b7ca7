use std::sync::atomic::{AtomicBool, Ordering};
use std::{thread, time::Duration};

extern "C" {
    fn cipher_init();
    fn cipher_next() -> u32;
}

static STOPPING: AtomicBool = AtomicBool::new(false);

fn main() {
    unsafe { cipher_init() };
    let keepalive = thread::spawn(|| {
        while !STOPPING.load(Ordering::SeqCst) {
            unsafe { cipher_next() };
            thread::sleep(Duration::from_millis(10));
        }
    });
    thread::sleep(Duration::from_millis(30));
    if cfg!(fixed) {
        STOPPING.store(true, Ordering::SeqCst);
        keepalive.join().unwrap();
    }
}
