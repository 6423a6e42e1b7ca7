extern "C" {
    fn broker_connect();
}

fn main() {
    unsafe { broker_connect() }
}
