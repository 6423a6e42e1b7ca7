//go:build linux && cgo

package thread_test

import (
	"fmt"
	"log"

	"github.com/ortrace/ortrace/runtime/thread"
)

func ExampleStart() {
	t, err := thread.Start(thread.Options{Name: "decoder", StackSize: 16 << 20}, func() error {
		fmt.Println("C code called from here has one thread and a 16 MiB stack")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("joined:", t.Join())
	// Output:
	// C code called from here has one thread and a 16 MiB stack
	// joined: <nil>
}

func ExampleKey() {
	connection := thread.NewKey(func(name string) { fmt.Println("closing", name) })
	defer connection.Close()
	statement := thread.NewKey(func(text string) {
		// The older key is destroyed later, so its value is still there.
		name, _, _ := connection.Get()
		fmt.Println("finishing", text, "on", name)
	})
	defer statement.Close()

	t, err := thread.Start(thread.Options{}, func() error {
		if err := connection.Set("orders.db"); err != nil {
			return err
		}
		return statement.Set("SELECT 1")
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("joined:", t.Join())
	// Output:
	// finishing SELECT 1 on orders.db
	// closing orders.db
	// joined: <nil>
}
