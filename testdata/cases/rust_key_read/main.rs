use std::ffi::c_void;

extern "C" {
    fn pthread_key_create(key: *mut u32, destructor: unsafe extern "C" fn(*mut c_void)) -> i32;
    fn pthread_getspecific(key: u32) -> *mut c_void;
    fn pthread_setspecific(key: u32, value: *mut c_void) -> i32;
}

static mut ENV_KEY: u32 = 0;

unsafe extern "C" fn release_env(value: *mut c_void) {
    let env = if cfg!(fixed) { value } else { pthread_getspecific(ENV_KEY) };
    assert!(!env.is_null(), "thread is not attached");
    drop(Box::from_raw(env.cast::<u64>()));
}

fn main() {
    unsafe { pthread_key_create(std::ptr::addr_of_mut!(ENV_KEY), release_env) };
    let attach = || unsafe { pthread_setspecific(ENV_KEY, Box::into_raw(Box::new(7u64)).cast()) };
    std::thread::spawn(attach).join().unwrap();
}
