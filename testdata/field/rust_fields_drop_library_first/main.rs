use std::ffi::c_void;

extern "C" {
    fn camera_initialize();
    fn camera_terminate();
    fn device_open() -> *mut c_void;
    fn device_close(device: *mut c_void);
}

struct Library;

impl Drop for Library {
    fn drop(&mut self) {
        unsafe { camera_terminate() }
    }
}

struct Device(*mut c_void);

impl Drop for Device {
    fn drop(&mut self) {
        unsafe { device_close(self.0) }
    }
}

struct Camera {
    #[cfg(not(fixed))]
    _library: Library,
    _device: Device,
    #[cfg(fixed)]
    _library: Library,
}

fn main() {
    unsafe { camera_initialize() };
    let _camera = Camera { _library: Library, _device: Device(unsafe { device_open() }) };
    println!("grabbing");
}
