package probe

func (f *finder) onnxRuntime() {}
