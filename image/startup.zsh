# Under `ai-sandbox exec`, zsh reads this in place of each of the user's start-up files. It reads the user's file of
# the same name, and then puts the gate first on the PATH again.
ai_sandbox_path_before=$PATH
if [[ -n ${AI_SANDBOX_ZDOTDIR-} ]]; then ZDOTDIR=$AI_SANDBOX_ZDOTDIR; else unset ZDOTDIR; fi
if [[ -r ${ZDOTDIR:-${HOME-}}/${${(%):-%x}:t} ]]; then
  source "${ZDOTDIR:-${HOME-}}/${${(%):-%x}:t}"
fi
# The user's file may have moved their other files.
export AI_SANDBOX_ZDOTDIR="${ZDOTDIR-}"
export ZDOTDIR="${${(%):-%x}:h}"

: "${AI_SANDBOX_PATH:=${ZDOTDIR:h}/bin}"
case :$PATH: in
  ":$AI_SANDBOX_PATH:"*) ;;
  # What came before the gate when a script started was put there on purpose, as a test's stubs are.
  *":$AI_SANDBOX_PATH:"*)
    if [[ -o login || -o interactive || $PATH != "${ai_sandbox_path_before-}" ]]; then PATH=$AI_SANDBOX_PATH:$PATH; fi
    ;;
  *) export PATH="$AI_SANDBOX_PATH:$PATH" ;;
esac
unset ai_sandbox_path_before
