package symbolize

// Member names addr as a part of its variable, such as "cache.queue.ready". It
// returns nothing if the variable has no parts, or if there is no DWARF to tell.
func (b *Binary) Member(addr uint64) string {
	v, ok := b.Variable(addr)
	if !ok || v.Type == "" {
		return ""
	}
	path := b.dwarf().Member(v.Addr, addr-v.Addr)
	if path == "" {
		return ""
	}
	return v.Name + path
}

// PointedMember names the member at an offset in a struct to which the function at pc has a pointer, such as
// "Pool::ready". The name of the member's type must have one of the lower-case words. It returns nothing if unsure.
func (b *Binary) PointedMember(pc, offset uint64, words ...string) string {
	return b.dwarf().PointedMember(pc, offset, words)
}
