package libcname

import "testing"

func TestIs(t *testing.T) {
	for symbol, want := range map[string]bool{
		"__pthread_kill_implementation": true, "_int_free": true, "abort": true, "pthread_join": true, "_ZSt9terminatev": true,
		"main": false, "free_settings": false, "abort_job": false, "_ZN6LoggerD2Ev": false, "__tcf_0": false, "": false,
	} {
		if got := Is(symbol); got != want {
			t.Errorf("Is(%q) = %v, want %v", symbol, got, want)
		}
	}
}
