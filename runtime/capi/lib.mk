# The runtime's C library. Include this file from the repository's root.
# LIB_DIR is laid out as an install prefix: include/, lib/ and lib/pkgconfig/.

GO ?= go
PREFIX ?= /usr/local
LIB_DIR ?= build

RT_VERSION := 1.0.0
RT_SONAME := libortrace_rt.so.1
# The go command links in a directory of its own, so the script's path is absolute.
RT_LDFLAGS := -Wl,-soname,$(RT_SONAME) -Wl,--version-script,$(CURDIR)/runtime/capi/exports.map

.PHONY: lib install-lib

# Go writes a header of the library's internal entry points beside it, which is removed.
lib:
	mkdir -p "$(LIB_DIR)/include" "$(LIB_DIR)/lib/pkgconfig"
	CGO_ENABLED=1 $(GO) build -buildmode=c-shared -buildvcs=false -ldflags '-extldflags "$(RT_LDFLAGS)"' \
		-o "$(LIB_DIR)/lib/$(RT_SONAME)" ./runtime/capi
	rm -f "$(LIB_DIR)/lib/$(basename $(RT_SONAME)).h"
	ln -sf $(RT_SONAME) "$(LIB_DIR)/lib/libortrace_rt.so"
	cp runtime/capi/ortrace_rt.h "$(LIB_DIR)/include/"
	sed 's/@VERSION@/$(RT_VERSION)/' runtime/capi/ortrace-rt.pc.in > "$(LIB_DIR)/lib/pkgconfig/ortrace-rt.pc"

install-lib: lib
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" "$(LIB_DIR)/include/ortrace_rt.h"
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/lib" "$(LIB_DIR)/lib/$(RT_SONAME)"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/pkgconfig" "$(LIB_DIR)/lib/pkgconfig/ortrace-rt.pc"
	ln -sf $(RT_SONAME) "$(DESTDIR)$(PREFIX)/lib/libortrace_rt.so"
