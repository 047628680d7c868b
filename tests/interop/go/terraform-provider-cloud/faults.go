package main

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
)

// fault is the JSON in the variable CLOUD_FAULT.
type fault struct {
	Call string
	// Occurrence says which call of that name has the fault, from 1. The calls are counted in the file "calls",
	// because OpenTofu starts several processes for one command.
	Occurrence int
	// Moment is "before" or "after" the call's effect, or "midway" through a create.
	Moment string
	Kind   string
}

var (
	errInjected = errors.New("injected failure")
	stopped     = make(chan struct{})
	markStopped = sync.OnceFunc(func() { close(stopped) })
)

// call is one call from the host. Its fault is empty unless this is the call that CLOUD_FAULT names.
type call struct {
	fault fault
}

func beginCall(name string) call {
	appendLine("calls", name)
	text := os.Getenv("CLOUD_FAULT")
	if text == "" {
		return call{}
	}
	var wanted fault
	must(json.Unmarshal([]byte(text), &wanted))
	occurrence := 0
	for _, line := range readLines("calls") {
		if line == name {
			occurrence++
		}
	}
	if wanted.Call != name || wanted.Occurrence != occurrence {
		return call{}
	}
	return call{fault: wanted}
}

// reach injects the call's fault if this is its moment. It tells the test so by connecting to the test's socket.
func (c call) reach(ctx context.Context, moment string) error {
	if c.fault.Moment != moment {
		return nil
	}
	test, err := net.Dial("unix", inCloud("faults.socket"))
	must(err)
	switch c.fault.Kind {
	case "fail":
		return errInjected
	case "kill-provider":
		must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		select {}
	case "kill-host":
		<-released(test)
		return errInjected
	case "stop":
		waitForStop(ctx, test)
		return context.Canceled
	case "ignored-stop":
		waitForStop(ctx, test)
		return nil
	}
	panic("unknown kind of fault: " + c.fault.Kind)
}

func waitForStop(ctx context.Context, test net.Conn) {
	select {
	case <-stopped:
	case <-ctx.Done():
	case <-released(test):
	}
}

// released returns a channel that closes when the test sends a byte. If the test hangs up instead, the process
// exits, so that a waiting provider cannot outlive its test.
func released(test net.Conn) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		if _, err := test.Read(make([]byte, 1)); err != nil {
			os.Exit(1)
		}
		close(done)
	}()
	return done
}
