use std::sync::mpsc::{channel, Receiver, Sender};
use std::thread::{self, JoinHandle};

struct Flusher {
    lines: Option<Sender<u32>>,
    worker: Option<JoinHandle<()>>,
}

impl Drop for Flusher {
    #[inline(never)]
    fn drop(&mut self) {
        if cfg!(fixed) {
            self.lines = None;
        }
        self.worker.take().unwrap().join().unwrap();
    }
}

#[inline(never)]
fn flush_loop(lines: Receiver<u32>) {
    for line in lines {
        println!("{line}");
    }
}

thread_local! {
    static FLUSHER: Flusher = {
        let (sender, receiver) = channel();
        Flusher { lines: Some(sender), worker: Some(thread::spawn(|| flush_loop(receiver))) }
    };
}

fn main() {
    FLUSHER.with(|flusher| flusher.lines.as_ref().unwrap().send(1).unwrap());
}
