//! The `gputick` command.

fn main() -> std::process::ExitCode {
    gputick_cli::run(std::env::args_os()).into()
}
