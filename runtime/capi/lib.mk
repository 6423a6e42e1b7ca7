# The runtime's C library. Include this file from the repository's root. It honours CC, AR, CFLAGS and LDFLAGS.
# LIB_DIR is laid out as an install prefix, with include/ and lib/.

PREFIX ?= /usr/local
LIB_DIR ?= build

RT_VERSION := 1.1.0
RT_SONAME := libortrace_rt.so.1
RT_CORE := runtime/internal/core
RT_SOURCES := $(addprefix $(RT_CORE)/,env.c key.c loop.c marker.c pool.c state.c task.c thread.c wait.c)

# TLS descriptors make a key read cheaper, and unlike initial-exec never make dlopen fail. Before 2.40, glibc's
# resolver for them clobbers vector registers on x86, so the library uses none.
RT_TLS := -mtls-dialect=gnu2 -mgeneral-regs-only
RT_TLS_IF_KNOWN = $(shell $(CC) $(CFLAGS) $(RT_TLS) -Werror -fsyntax-only -xc /dev/null 2>/dev/null && echo $(RT_TLS))
# The optimisations come after CFLAGS, because safe unloading depends on a tail call in key.c.
RT_CFLAGS = -std=c11 -g -Wall -Wextra $(CFLAGS) -O2 -foptimize-sibling-calls -D_GNU_SOURCE -pthread -fPIC -fno-plt \
	$(RT_TLS_IF_KNOWN)

.PHONY: lib install-lib

lib:
	mkdir -p "$(LIB_DIR)/include" "$(LIB_DIR)/obj" "$(LIB_DIR)/lib/pkgconfig" "$(LIB_DIR)/lib/cmake/ortrace-rt"
	cd "$(LIB_DIR)/obj" && rm -f *.o && $(CC) $(RT_CFLAGS) -c $(foreach c,$(RT_SOURCES),"$(CURDIR)/$(c)")
	$(CC) $(CFLAGS) -shared -pthread -Wl,-z,now,-soname,$(RT_SONAME),--version-script,runtime/capi/exports.map \
		$(LDFLAGS) "$(LIB_DIR)"/obj/*.o -o "$(LIB_DIR)/lib/$(RT_SONAME)"
	ln -sf $(RT_SONAME) "$(LIB_DIR)/lib/libortrace_rt.so"
	rm -f "$(LIB_DIR)/lib/libortrace_rt.a" && $(AR) rcs "$(LIB_DIR)/lib/libortrace_rt.a" "$(LIB_DIR)"/obj/*.o
	cp $(RT_CORE)/ortrace_rt.h runtime/capi/ortrace_rt.hpp "$(LIB_DIR)/include/"
	cp runtime/capi/ortrace-rt-config.cmake "$(LIB_DIR)/lib/cmake/ortrace-rt/"
	sed 's/@VERSION@/$(RT_VERSION)/' runtime/capi/ortrace-rt-config-version.cmake.in \
		> "$(LIB_DIR)/lib/cmake/ortrace-rt/ortrace-rt-config-version.cmake"
	sed 's/@VERSION@/$(RT_VERSION)/' runtime/capi/ortrace-rt.pc.in > "$(LIB_DIR)/lib/pkgconfig/ortrace-rt.pc"

install-lib: lib
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include" "$(LIB_DIR)"/include/ortrace_rt.h*
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/lib" "$(LIB_DIR)/lib/$(RT_SONAME)"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib" "$(LIB_DIR)/lib/libortrace_rt.a"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/pkgconfig" "$(LIB_DIR)/lib/pkgconfig/ortrace-rt.pc"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/cmake/ortrace-rt" "$(LIB_DIR)"/lib/cmake/ortrace-rt/*
	ln -sf $(RT_SONAME) "$(DESTDIR)$(PREFIX)/lib/libortrace_rt.so"
