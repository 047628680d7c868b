package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	// turn lets one call run at a time. So the log has the true order, and a kill finds no file half written.
	turn sync.Mutex
)

// call is one call from the host. Its fault is empty unless this is the call that CLOUD_FAULT names.
type call struct {
	name string
	// subject is the object that the call is to create, update or delete.
	subject *object
	fault   fault
}

// beginCall waits for the call's turn, which lasts until end.
func beginCall(name string) *call {
	turn.Lock()
	appendLine("calls", name)
	return &call{name: name, fault: faultOf(name)}
}

func (c *call) end() {
	turn.Unlock()
}

// log adds a line to the file "log", which says what became of each create, update and delete.
func (c *call) log(stage string, subject *object) {
	c.subject = subject
	appendLine("log", fmt.Sprintf(`{"call":%q,"stage":%q,"object":%s}`, c.name, stage, encode(subject)))
}

func faultOf(name string) fault {
	text := os.Getenv("CLOUD_FAULT")
	if text == "" {
		return fault{}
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
		return fault{}
	}
	return wanted
}

// reach injects the call's fault if this is its moment. It tells the test so by connecting to the test's socket.
func (c *call) reach(ctx context.Context, moment string) error {
	if c.fault.Moment != moment {
		return nil
	}
	if c.subject != nil {
		c.log("faulted", c.subject)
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
