# Sourced by each case's build.sh, whose one argument is the output directory.
# Reads CC, CXX, RUSTC, OPT (default -O2), STRIP=1 and EXTRA_FLAGS. See cases.md.
# shellcheck shell=sh disable=SC2016,SC2086
set -eu
mkdir -p "${1:?usage: build.sh OUTDIR}"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")"
: "${CC:=gcc}" "${CXX:=g++}" "${RUSTC:=rustc}" "${OPT:=-O2}"
symbols=-g
[ "${STRIP:-}" != 1 ] || symbols=-s

# compile OUTPUT ARGS...: the sources among ARGS choose the compiler.
compile() {
	target=$out/$1
	shift
	case "$* " in
	*".rs "*)
		rust_symbols=-g
		[ $symbols = -g ] || rust_symbols=-Cstrip=symbols
		$RUSTC --edition 2021 -Copt-level="${OPT#-O}" -Ccodegen-units=1 $rust_symbols -L"$out" \
			-Clink-arg='-Wl,--disable-new-dtags,-rpath,$ORIGIN' "$@" -o "$target"
		return
		;;
	*".cc "*) compiler="$CXX -std=c++17" ;;
	*) compiler=$CC ;;
	esac
	$compiler $OPT $symbols -Wall -pthread ${EXTRA_FLAGS:-} -I../.. -I../../.. -L"$out" \
		-Wl,--disable-new-dtags,-rpath,'$ORIGIN' "$@" -ldl -o "$target"
}

# fixed OUTPUT ARGS...: compile with the bug fixed.
fixed() {
	case "$* " in
	*".rs "*) compile "$@" --cfg fixed ;;
	*) compile "$@" -DFIXED ;;
	esac
}

# twins ARGS...: bad and good.
twins() {
	compile bad "$@"
	fixed good "$@"
}

# library NAME ARGS...: libNAME.so.
library() {
	file=lib$1.so
	shift
	case "$* " in
	*".rs "*) compile "$file" --crate-type cdylib "$@" ;;
	*) compile "$file" -shared -fPIC "$@" ;;
	esac
}

# libraries NAME ARGS...: libNAME.so and libNAME_fixed.so.
libraries() {
	name=$1
	shift
	library "$name" "$@"
	case "$* " in
	*".rs "*) library "${name}_fixed" "$@" --cfg fixed ;;
	*) library "${name}_fixed" "$@" -DFIXED ;;
	esac
}

# linked NAME ARGS...: twins that link against the matching one of those libraries.
linked() {
	name=$1
	shift
	compile bad "$@" "-l$name"
	fixed good "$@" "-l${name}_fixed"
}

# hosts NAME ARGS...: twins that find the matching library's name in the macro PLUGIN.
hosts() {
	name=$1
	shift
	compile bad "$@" "-DPLUGIN=\"lib$name.so\""
	fixed good "$@" "-DPLUGIN=\"lib${name}_fixed.so\""
}

# ort_flags prints what a program needs to compile against ONNX Runtime. The
# runtime may need the newer libstdc++ that ships beside it, hence the rpath.
ort_flags() {
	header=$(find "${ORT_ROOT:?set ORT_ROOT to an ONNX Runtime install prefix}/include" -name onnxruntime_c_api.h | head -n 1)
	echo "-I$(dirname "$header") -Wl,-rpath,$ORT_ROOT/lib"
}

# extension NAME ARGS...: a module for Debian's Python, and NAME_fixed.
extension() {
	name=$1
	shift
	compile "$name.so" -shared -fPIC $(/usr/bin/python3-config --includes) "-DMODULE=$name" "-DINIT=PyInit_$name" "$@"
	fixed "${name}_fixed.so" -shared -fPIC $(/usr/bin/python3-config --includes) "-DMODULE=${name}_fixed" "-DINIT=PyInit_${name}_fixed" "$@"
}

# addon NAME ARGS...: an addon for Node, and NAME_fixed.
addon() {
	name=$1
	shift
	headers=$(dirname "$(realpath "$(command -v node)")")/../include/node
	compile "$name.node" -shared -fPIC -I"$headers" "$@"
	fixed "${name}_fixed.node" -shared -fPIC -I"$headers" "$@"
}

# scripts INTERPRETER FILE: twins that run a script, which is given --fixed in the good one.
scripts() {
	cp "$2" "$out"
	printf '#!/bin/sh\nexec %s %s\n' "$1" "$2" >"$out/bad"
	printf '#!/bin/sh\nexec %s %s --fixed\n' "$1" "$2" >"$out/good"
	chmod +x "$out/bad" "$out/good"
}
