package cursor

import "testing"

func TestNumbers(t *testing.T) {
	c := Cursor{Data: []byte{0xb9, 0x64, 0xff, 0x7e, 0x3f, 0xfe, 0xff, 1, 2, 3}}
	got := [...]int64{int64(c.ULEB()), c.SLEB(), c.SLEB(), c.Int(2), int64(c.Uint(3))}
	if want := [...]int64{12857, -129, 63, -2, 0x030201}; got != want || c.Failed || c.More() {
		t.Errorf("got %v, want %v; cursor %+v", got, want, c)
	}
}

func TestReadingPastTheEnd(t *testing.T) {
	for name, read := range map[string]func(*Cursor){
		"Uint":    func(c *Cursor) { c.Uint(4) },
		"ULEB":    func(c *Cursor) { c.ULEB() },
		"CString": func(c *Cursor) { c.CString() },
		"Bytes":   func(c *Cursor) { c.Bytes(^uint64(0)) },
	} {
		c := Cursor{Data: []byte{0x80, 0x80}}
		if read(&c); !c.Failed || c.More() {
			t.Errorf("%s left %+v", name, c)
		}
	}
}
