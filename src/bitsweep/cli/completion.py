"""`bitsweep -sc`: shell completion, installed and asked for as Hydra's is.

The shell's function passes the line up to the cursor, and gets one candidate a line. Typer's completion is not
used, since it cannot complete a word that bash has split at "=" or ":".
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence

from bitsweep.cli import candidates
from bitsweep.core.errors import UserError

# Hydra's users give zsh the script for bash, so one script is for both. No candidate is ever evaluated.
_BASH_AND_ZSH = r"""
if [ -n "${ZSH_VERSION-}" ]; then
    _bitsweep() {
        local found program=${(Q)words[1]}
        compset -P '\~/'  # zsh would quote it.
        COMP_LINE="${words[1,CURRENT]}" "${program/#\~/$HOME}" -sc query=zsh 2>/dev/null |
            while IFS= read -r found; do
                found=${found#"$IPREFIX"}
                if [[ $found == *' ' ]]; then compadd -- "${found% }"; else compadd -S '' -- "$found"; fi
            done
    }
    command -v compdef >/dev/null || { autoload -Uz compinit && compinit; }
    compdef _bitsweep bitsweep
else
    _bitsweep() {
        local found
        COMPREPLY=()
        while IFS= read -r found; do
            COMPREPLY+=("$found")
        done < <(COMP_LINE="${COMP_LINE:0:COMP_POINT}" COMP_WORD="$2" "${1/#\~/$HOME}" -sc query=bash 2>/dev/null)
    }
    complete -o nospace -F _bitsweep bitsweep
fi
"""
_FISH = r"""
function __bitsweep
    set -l program (string replace -r '^~' $HOME (commandline -opc)[1])
    env COMP_LINE=(commandline -cp | string collect) $program -sc query=fish 2>/dev/null
end
complete -c bitsweep -e
complete -c bitsweep -f -a '(__bitsweep)'
"""
_SCRIPTS = {
    "install=bash": _BASH_AND_ZSH,
    "install=zsh": _BASH_AND_ZSH,
    "install=fish": _FISH,
    "uninstall=bash": (
        _UNINSTALL := 'if [ -n "${ZSH_VERSION-}" ]; then compdef -d bitsweep; else complete -r bitsweep; fi\n'
        "unset -f _bitsweep"
    ),
    "uninstall=zsh": _UNINSTALL,
    "uninstall=fish": "complete -c bitsweep -e\nfunctions -e __bitsweep",
}
# After these, the word goes on.
_UNFINISHED = ("=", "/", ":", ".")


def answer(asked: Sequence[str], commands: Sequence[str], load: Callable[[str], Callable[..., None]]) -> None:
    """Print a script or the candidates. `load` gives the function of one of the `commands`."""
    request = " ".join(asked)
    if request in _SCRIPTS:
        print(_SCRIPTS[request].strip())
        return
    if request not in ("query=bash", "query=zsh", "query=fish"):
        raise UserError("-sc takes install=SHELL or uninstall=SHELL, where SHELL is bash, zsh or fish")
    words, quote = _split(os.environ.get("COMP_LINE", ""))
    for found in candidates.of(words[1:], commands, load):
        if not found.isprintable():
            continue
        space = "" if found.endswith(_UNFINISHED) or request == "query=fish" else " "
        print(_for_bash(found, words[-1], quote, space) if request == "query=bash" else found + space)


def _split(line: str) -> tuple[list[str], str]:
    """Split a line that ends at the cursor. The last word may be empty. Also give the quote that is still open."""
    for quote in ("", "'", '"'):
        try:
            *before, last = shlex.split(f"{line}\0{quote}")
        except ValueError:
            continue
        return [*before, last.removesuffix("\0")], quote
    return [""], ""


def _for_bash(found: str, word: str, quote: str, space: str) -> str:
    """Bash replaces only the part of a word after its last "=", ":" or open quote, and quotes nothing itself."""
    part = os.environ.get("COMP_WORD", word)
    replaced = part if quote else _split(part)[0][-1]
    rest = found[len(word) - len(replaced) :]
    if quote:
        return rest.replace("'", "'\\''") if quote == "'" else re.sub(r'(["$`\\])', r"\\\1", rest)
    return re.sub(r"([^\w=/.,:+@%~-])", r"\\\1", rest) + space
