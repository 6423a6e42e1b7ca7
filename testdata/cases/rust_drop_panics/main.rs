use std::cell::Cell;

struct Transaction(Cell<bool>);

impl Drop for Transaction {
    #[inline(never)]
    fn drop(&mut self) {
        assert!(self.0.get(), "neither committed nor rolled back");
    }
}

thread_local! {
    static CURRENT: Transaction = Transaction(Cell::new(false));
    static LABEL: String = String::from("writer");
}

fn main() {
    let write = || {
        CURRENT.with(|transaction| transaction.0.set(cfg!(fixed)));
        LABEL.with(|label| println!("{label}"));
    };
    std::thread::spawn(write).join().unwrap();
}
