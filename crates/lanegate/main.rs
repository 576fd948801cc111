fn main() -> std::process::ExitCode {
    lanegate::Gateway::new().main()
}
