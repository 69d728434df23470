// Writes Go's own CPU profile of 0.2 s of work, and its heap profile.
package main

import (
	"os"
	"runtime/pprof"
	"syscall"
)

type counter struct{ total int }

//go:noinline
func (c *counter) spin() {
	var usage syscall.Rusage
	for usage.Utime.Nano() < 200e6 {
		for round := 0; round < 10e6; round++ {
			c.total += round
		}
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func create(name string) *os.File {
	file, err := os.Create(name)
	check(err)
	return file
}

func main() {
	check(pprof.StartCPUProfile(create("cpu.pb")))
	new(counter).spin()
	pprof.StopCPUProfile()
	check(pprof.WriteHeapProfile(create("heap.pb")))
}
