package trace

import "time"

// ObjectAction is a step in the life of a runtime object.
type ObjectAction uint8

// The steps.
const (
	// ObjectCreated is a successful creation. A reference-counted object, such as an Env, has one for each reference.
	ObjectCreated ObjectAction = iota
	// ObjectReleased is the start of a release, whether or not the object is still alive.
	ObjectReleased
	// ObjectDestroyed is the end of the last release. The ID may be used again afterwards.
	ObjectDestroyed
	// ObjectAdopted gives the object the thread Thread.
	ObjectAdopted
	// ThreadAttached and ThreadDetached bound the time in which a thread is known to the runtime. They have no object.
	ThreadAttached
	ThreadDetached
)

// Object is an event of a runtime's Env, session or pool.
type Object struct {
	At
	Action ObjectAction
	// Runtime is, for example, "ONNX Runtime", and Module is where its code is.
	Runtime string
	Module  *Module
	// Type is "Env", "session" or "pool".
	Type string
	// ID is unique among the live objects of one runtime and type. Owner is the ID of the owning object, or 0.
	ID, Owner uint64
	// API is the function that was called, such as "ReleaseEnv".
	API string
	// Since is when a creation began.
	Since  time.Duration
	Thread int
	Stack  *Stack
}
