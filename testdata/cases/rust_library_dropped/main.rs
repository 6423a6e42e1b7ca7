use std::ffi::{c_char, c_void};

extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(lib: *mut c_void, name: *const c_char) -> Option<extern "C" fn()>;
    fn dlclose(lib: *mut c_void) -> i32;
}

struct Library(*mut c_void);

impl Drop for Library {
    fn drop(&mut self) {
        unsafe { dlclose(self.0) };
    }
}

struct Filter(extern "C" fn());

impl Drop for Filter {
    fn drop(&mut self) {
        (self.0)();
    }
}

struct Plugin {
    #[cfg(fixed)]
    _filter: Filter,
    _library: Library,
    #[cfg(not(fixed))]
    _filter: Filter,
}

fn main() {
    let library = Library(unsafe { dlopen(b"libfilter.so\0".as_ptr().cast(), 2) });
    let close = unsafe { dlsym(library.0, b"filter_close\0".as_ptr().cast()) }.unwrap();
    let _plugin = Plugin { _library: library, _filter: Filter(close) };
}
