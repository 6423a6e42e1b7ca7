package diagnose

// tally collects one draft for each key, and counts the repeats in it. The zero value is empty.
type tally[K comparable] struct {
	drafts []*draft
	byKey  map[K]*draft
}

// repeats reports whether a key has a draft, and counts one more occurrence if so.
func (t *tally[K]) repeats(key K) bool {
	d := t.byKey[key]
	if d != nil {
		d.count++
	}
	return d != nil
}

func (t *tally[K]) add(key K, d *draft) {
	if t.byKey == nil {
		t.byKey = map[K]*draft{}
	}
	t.byKey[key], t.drafts = d, append(t.drafts, d)
}
