package probe

// ownRuntime describes the markers of ortrace's runtime, which docs/runtime.md specifies.
var ownRuntime = provider{
	name: "ortrace", runtime: "ortrace runtime",
	markers: map[string]marker{
		"env_create":      {ObjectCreateReturn, "Env"},
		"env_release":     {ObjectRelease, "Env"},
		"env_destroy":     {ObjectReleaseReturn, "Env"},
		"session_create":  {ObjectCreateReturn, "session"},
		"session_release": {ObjectRelease, "session"},
		"session_destroy": {ObjectReleaseReturn, "session"},
		"pool_create":     {ObjectCreateReturn, "pool"},
		"pool_release":    {ObjectRelease, "pool"},
		"pool_destroy":    {ObjectReleaseReturn, "pool"},
		"pool_worker":     {ObjectWorker, "pool"},
		"thread_attach":   {ThreadAttach, "thread"},
		"thread_detach":   {ThreadDetach, "thread"},
	},
}
