#!/usr/bin/env bash
# The steps of action.yml. "trace" runs the command, and "export" writes the page and the reports beside its trace.
# "resume" is the rest of "trace" under sudo.
set -euo pipefail

fail() {
	echo "ortrace: $1" >&2
	exit 125
}

# find_ortrace prints the path of the binary, which it builds if there is none.
find_ortrace() {
	if [[ -n $INPUT_BINARY ]]; then
		type -P -- "$INPUT_BINARY" || fail "the input 'binary' names no executable file"
	elif ! type -P ortrace; then
		type -P go >/dev/null || fail "there is neither ortrace nor go on PATH; install one, or set the input 'binary'"
		# The job's own settings for Go are meant for the job's code.
		env -u GOOS -u GOARCH -u GOFLAGS CGO_ENABLED=0 GOWORK=off GOTOOLCHAIN=auto \
			go -C "$GITHUB_ACTION_PATH" build -buildvcs=false -ldflags='-w -E=main.start' -o "$RUNNER_TEMP/ortrace" ./cmd/ortrace >&2 ||
			fail "cannot build ortrace"
		echo "$RUNNER_TEMP/ortrace"
	fi
}

if [[ $1 == resume ]]; then
	# shellcheck source=/dev/null
	source "$2"
	rm -- "$2"
	exec "${@:3}"
fi

flags=()
[[ -z $INPUT_SUPPRESSIONS ]] || flags+=("--suppressions=$INPUT_SUPPRESSIONS")

case $1 in
trace)
	[[ -n $INPUT_RUN ]] || fail "the input 'run' is empty; give the command to trace"
	[[ $INPUT_UPLOAD =~ ^(always|failure|never)$ ]] || fail "the input 'upload' takes always, failure or never"
	[[ $INPUT_SUDO =~ ^(true|false)$ ]] || fail "the input 'sudo' takes true or false"
	[[ $INPUT_SUDO == false ]] || sudo -n true || fail "the input 'sudo' needs a sudo that asks for no password"
	[[ -z $INPUT_TIMEOUT ]] || flags+=("--timeout=$INPUT_TIMEOUT")
	flags+=("--fail-on=$INPUT_FAIL_ON" "--backend=$INPUT_BACKEND")
	ortrace=$(find_ortrace)
	directory=$(mktemp -d "$RUNNER_TEMP/ortrace-$GITHUB_JOB-XXXXXX")
	printf '%s\n' "binary=$ortrace" "directory=$directory" "artifact=${directory##*/}" >>"$GITHUB_OUTPUT"
	script=$INPUT_RUN
	sudo=$INPUT_SUDO
	unset INPUT_RUN INPUT_FAIL_ON INPUT_TIMEOUT INPUT_SUPPRESSIONS INPUT_BACKEND INPUT_SUDO INPUT_UPLOAD INPUT_BINARY
	launcher=()
	if [[ $sudo == true ]]; then
		# sudo changes the environment, even with -E, and logs its arguments. So that goes through a private file.
		saved=$(mktemp "$RUNNER_TEMP/ortrace-environment-XXXXXX")
		export -p >"$saved"
		launcher=(sudo -n -- "$BASH" "$0" resume "$saved")
		flags+=("--user=$(id -u)")
	fi
	# After exec, the signal that cancels a job reaches ortrace, which records where the command stood.
	exec "${launcher[@]}" "$ortrace" run "${flags[@]}" -o "$directory/run.ortrace" -- bash --noprofile --norc -eo pipefail -c -- "$script"
	;;
export)
	trace=$INPUT_DIRECTORY/run.ortrace
	# If the command never started, the first step has said why.
	[[ -f $trace ]] || exit 0
	"$INPUT_BINARY" export --format html -o "$INPUT_DIRECTORY/run.html" "$trace"
	"$INPUT_BINARY" report "${flags[@]}" --format junit "$trace" >"$INPUT_DIRECTORY/junit.xml"
	"$INPUT_BINARY" report "${flags[@]}" --format sarif "$trace" >"$INPUT_DIRECTORY/ortrace.sarif"
	;;
esac
