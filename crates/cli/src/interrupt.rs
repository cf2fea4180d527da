//! Turns Ctrl-C into a flag that long steps look at, or else ends the process at once.

use std::io::{IsTerminal, stderr, stdin, stdout};
use std::sync::Mutex;

use routebench_harness::Interrupt;
use routebench_topology::output::Interrupted;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::failure::Failure;

/// The flag that the signal sets, while something needs to end in good order.
static WATCHED: Mutex<Option<Interrupt>> = Mutex::new(None);

fn watched<T>(with: impl FnOnce(&mut Option<Interrupt>) -> T) -> T {
    with(&mut WATCHED.lock().unwrap_or_else(|poison| poison.into_inner()))
}

/// Makes Ctrl-C or SIGTERM end the process with 130, unless a command is watching for it.
pub(crate) fn install_handler() {
    // A program that `nohup` started has no terminal, and must outlast a hang-up.
    let has_terminal = stdin().is_terminal() || stdout().is_terminal() || stderr().is_terminal();
    let hang_up = has_terminal.then_some(SIGHUP);
    // Without a handler the signal ends the process, and every finished cell is still saved.
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up)) else {
        return;
    };
    std::thread::spawn(move || {
        for _ in &mut signals {
            match watched(|flag| flag.clone()) {
                Some(flag) if !flag.is_set() => flag.set(),
                _ => std::process::exit(130),
            }
        }
    });
}

/// From the first call on, Ctrl-C or SIGTERM sets this flag. A second one ends the process.
pub(crate) fn interrupt() -> Interrupt {
    watched(|flag| flag.get_or_insert_default().clone())
}

/// Runs `write`, which gets the time to remove its unfinished files if it is interrupted.
pub(crate) fn while_writing<T>(write: impl FnOnce(Interrupted<'_>) -> T) -> Result<T, Failure> {
    let flag = interrupt();
    let written = write(&|| flag.is_set());
    watched(Option::take);
    match flag.is_set() {
        true => Err(Failure::interrupted(
            "interrupted; no unfinished file is left",
        )),
        false => Ok(written),
    }
}
