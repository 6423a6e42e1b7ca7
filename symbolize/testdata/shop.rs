use std::sync::Mutex;

mod till {
    pub static CENTS: super::Mutex<u64> = super::Mutex::new(1);

    #[inline(always)]
    fn ring() {
        unsafe { std::arch::asm!(".globl marker", ".set marker, .", "nop") } // line 8
    }

    #[inline(never)]
    pub fn open() {
        ring(); // line 13
        *CENTS.lock().unwrap() += 1;
    }
}

fn main() {
    till::open();
    RECEIPT.with(|text| println!("{text}"));
}

thread_local!(static RECEIPT: String = String::from("paid"));
