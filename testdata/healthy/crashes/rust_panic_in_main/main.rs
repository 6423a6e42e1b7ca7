thread_local!(static NAME: String = String::from("main"));

fn main() {
    NAME.with(|name| panic!("{name} has no input"));
}
