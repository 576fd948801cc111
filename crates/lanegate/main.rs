//! The `lanegate` command.

/// With glibc's allocator, a turn takes a quarter more CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lanegate::Gateway::new().main()
}
