// Does the work of benches/peers/worker.rs with Pulumi's own plugin host, and prints the same one number.
// It is built with the module in tests/interop/go.
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulumi/pulumi/pkg/v3/host"
	"github.com/pulumi/pulumi/pkg/v3/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/common/env"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
)

const span = 500 * time.Millisecond

var ctx = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	return value
}

func arguments(items int) property.Map {
	list := make([]property.Value, items)
	for index := range list {
		labels := map[string]property.Value{"team": property.New("platform"), "tier": property.New("backend")}
		list[index] = property.New(map[string]property.Value{
			"name":    property.New(fmt.Sprintf("item-%07d", index)),
			"port":    property.New(float64(index)),
			"enabled": property.New(true),
			"labels":  property.New(labels),
		})
	}
	return property.NewMap(map[string]property.Value{"items": property.New(list)})
}

func start(context *plugin.Context, path string) plugin.Provider {
	provider := must(plugin.NewProviderFromPath(context.Host, context, path, env.Global()))
	urn := resource.URN("urn:pulumi:s::p::pulumi:providers:idle::default")
	name, kind, id := urn.Name(), urn.Type(), resource.ID("id")
	config := property.NewMap(map[string]property.Value{"folder": property.New(".")})
	must(provider.Configure(ctx, plugin.ConfigureRequest{URN: &urn, Name: &name, Type: &kind, ID: &id, Inputs: config}))
	return provider
}

func echo(provider plugin.Provider, args property.Map) {
	if must(provider.Invoke(ctx, plugin.InvokeRequest{Tok: "idle:index:echo", Args: args})).Properties.Len() != 1 {
		must(0, fmt.Errorf("that was no echo"))
	}
}

// The host's Close kills a process that may have just exited by itself, and then reports that as an error.
func closeProvider(provider plugin.Provider) {
	if err := provider.Close(); err != nil && !strings.Contains(err.Error(), os.ErrProcessDone.Error()) {
		must(0, err)
	}
}

func secondsEach(threads int, work func()) float64 {
	work()
	var done atomic.Int64
	var group sync.WaitGroup
	began := time.Now()
	for range threads {
		group.Go(func() {
			for time.Since(began) < span {
				work()
				done.Add(1)
			}
		})
	}
	group.Wait()
	return time.Since(began).Seconds() / float64(done.Load())
}

func main() {
	task, path := os.Args[1], os.Args[2]
	threads, args := must(strconv.Atoi(os.Args[3])), arguments(must(strconv.Atoi(os.Args[4])))
	plugins := must(host.New(ctx, nil, nil, nil, nil, nil, nil, nil))
	context := must(plugin.NewContextWithHost(ctx, nil, nil, plugins, ".", ".", nil, nil))
	if task == "cycle" {
		fmt.Println(secondsEach(threads, func() {
			provider := start(context, path)
			echo(provider, args)
			closeProvider(provider)
		}))
		return
	}
	provider := start(context, path)
	result := secondsEach(threads, func() { echo(provider, args) })
	if key, wanted := map[string]string{"memory": "VmHWM:", "private-memory": "RssAnon:"}[task]; wanted {
		_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), key)
		result = must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) * 1024
	}
	closeProvider(provider)
	fmt.Println(result)
}
