fn main() -> std::process::ExitCode {
    rocpmc::cli::main()
}
