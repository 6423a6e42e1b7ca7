use std::cell::RefCell;

struct Session(u32);

impl Drop for Session {
    #[inline(never)]
    fn drop(&mut self) {
        if cfg!(fixed) {
            let _ = HISTORY.try_with(|history| history.borrow_mut().push(self.0));
        } else {
            HISTORY.with(|history| history.borrow_mut().push(self.0));
        }
    }
}

thread_local! {
    static SESSION: Session = Session(1);
    static HISTORY: RefCell<Vec<u32>> = RefCell::new(Vec::new());
}

fn main() {
    let serve = || {
        let id = SESSION.with(|session| session.0);
        HISTORY.with(|history| history.borrow_mut().push(id));
    };
    std::thread::spawn(serve).join().unwrap();
}
