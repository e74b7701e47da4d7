package profile

import (
	"context"
	"os"
)

var thisMachine = tree{os.DirFS("/")}

func detectSystem(context.Context) Hardware {
	h := thisMachine.hardware()
	h.Limits.fitToRuntime()
	return h
}

func systemMemory() (h Hardware) {
	thisMachine.readMemory(&h, thisMachine.cgroups())
	h.Limits.fitToRuntime()
	return h
}

func systemLoad(context.Context) Load { return thisMachine.load() }
