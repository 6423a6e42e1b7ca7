use std::sync::{mpsc::channel, Mutex};
use std::thread::{self, JoinHandle};

static JOBS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

#[inline(never)]
fn submit_job(id: u32) -> u32 {
    let (done, result) = channel();
    let job = thread::spawn(move || done.send(id * 2).unwrap());
    if cfg!(fixed) {
        job.join().unwrap();
    } else {
        JOBS.lock().unwrap().push(job);
    }
    result.recv().unwrap()
}

fn main() {
    println!("{}", (0..150).map(submit_job).sum::<u32>());
}
