use std::ffi::c_void;

extern "C" {
    fn pthread_key_create(key: *mut u32, destructor: unsafe extern "C" fn(*mut c_void)) -> i32;
    fn pthread_getspecific(key: u32) -> *mut c_void;
    fn pthread_setspecific(key: u32, value: *mut c_void) -> i32;
}

static mut RECORDER: u32 = 0;

struct Recorder(Vec<&'static str>);

impl Drop for Recorder {
    fn drop(&mut self) {
        if cfg!(not(fixed)) {
            record("recorder dropped");
        }
    }
}

fn record(event: &'static str) {
    unsafe {
        if pthread_getspecific(RECORDER).is_null() {
            pthread_setspecific(RECORDER, Box::into_raw(Box::new(Recorder(Vec::new()))).cast());
        }
        (*pthread_getspecific(RECORDER).cast::<Recorder>()).0.push(event);
    }
}

unsafe extern "C" fn free_recorder(value: *mut c_void) {
    drop(Box::from_raw(value.cast::<Recorder>()));
}

fn main() {
    unsafe { pthread_key_create(std::ptr::addr_of_mut!(RECORDER), free_recorder) };
    std::thread::spawn(|| record("started")).join().unwrap();
}
