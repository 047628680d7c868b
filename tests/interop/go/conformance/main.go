// Serves one of the providers that Pulumi wrote for its own conformance tests. The name that it is run
// under, pulumi-resource-NAME, says which.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pulumi/pulumi/pkg/v3/resource/plugin"
	"github.com/pulumi/pulumi/pkg/v3/testing/pulumi-test-language/providers"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
)

func main() {
	name := strings.TrimPrefix(filepath.Base(os.Args[0]), "pulumi-resource-")
	all := map[string]plugin.Provider{
		"simple":        &providers.SimpleProvider{},
		"simple-invoke": &providers.SimpleInvokeProvider{},
		"component":     &providers.ComponentProvider{},
		"read":          &providers.ReadProvider{},
		"secret":        &providers.SecretProvider{},
		"asset-archive": &providers.AssetArchiveProvider{},
		"parameterized": &providers.ParameterizedProvider{},
	}
	err := provider.Main(name, func(*provider.HostClient) (rpc.ResourceProviderServer, error) {
		return plugin.NewProviderServer(all[name]), nil
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
