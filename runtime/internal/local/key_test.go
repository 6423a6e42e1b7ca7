//go:build linux && cgo

package local

import "testing"

func TestCloseOwnedSparesOtherOwners(t *testing.T) {
	mine, other := NewKey[int](1, nil), NewKey[int](2, nil)
	defer other.Close()
	CloseOwned(1)
	if Lookup(mine.ID()) != nil || Lookup(other.ID()) != other {
		t.Error("CloseOwned closed the wrong keys")
	}
}
