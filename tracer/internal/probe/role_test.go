package probe

import (
	"testing"

	"github.com/ortrace/ortrace/tracer/trace"
)

func TestRoleOf(t *testing.T) {
	closes, stops, frees := trace.ShutdownClose, trace.ShutdownStop, trace.ShutdownFree
	for _, want := range []Wanted{
		{"_ZN11xercesc_3_216XMLPlatformUtils9TerminateEv", Ends, closes, false},
		{"_ZN6google8protobuf23ShutdownProtobufLibraryEv", Ends, stops, false},
		{"u_cleanup_72", Ends, closes, false},
		{"FcFini", Ends, closes, false},
		{"SDL_Quit", Ends, stops, false},
		{"gnutls_global_deinit", Ends, closes, false},
		{"H5Fclose", Ends, closes, true},
		{"FT_Done_FreeType", Ends, closes, true},
		{"event_base_free", Ends, frees, true},
		{"close_and_shutdown", Ends, stops, false},
		{Symbol: "curl_global_init", Role: Starts},
		{Symbol: "luaL_newstate", Role: Starts, Common: true},
	} {
		if got := roleOf(want.Symbol); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	for _, symbol := range []string{
		"SSL_get_shutdown", "_Py_IsFinalizing", "uv_is_closing", "glfwSetWindowCloseCallback", "napi_add_env_cleanup_hook",
		"determine_size", "send", "OPENSSL_cleanse", "freeze", "_ZNSt14basic_ofstreamIcSt11char_traitsIcEE5closeEv",
		"_ZN7CleanupC1Ev", "_ZN7CleanupD1Ev", "_ZN8Shutdown6reasonEv", "_ZTV8Shutdown", "__gmon_start__",
	} {
		if got := roleOf(symbol); got.Role != NoRole {
			t.Errorf("got %+v, want no role", got)
		}
	}
}
