// Drives a served fs provider with the provider client of Pulumi's current engine, and prints what it saw.
// Its arguments are the provider's port and a folder to work in.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pulumi/pulumi/pkg/v3/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/property"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

func must[T any](value T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	return value
}

func main() {
	ctx, address, folder := context.Background(), "127.0.0.1:"+os.Args[1], os.Args[2]
	connection := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	fs := plugin.NewProviderWithClient(nil, rpc.NewResourceProviderClient(connection), false)

	fmt.Println("secrets:", must(fs.Handshake(ctx, plugin.ProviderHandshakeRequest{EngineAddress: address})).AcceptSecrets)
	self := resource.URN("urn:pulumi:s::p::pulumi:providers:fs::default")
	name, kind, id := self.Name(), self.Type(), resource.ID("id")
	must(fs.Configure(ctx, plugin.ConfigureRequest{URN: &self, Name: &name, Type: &kind, ID: &id}))

	urn, file := resource.URN("urn:pulumi:s::p::fs:index:File::note"), tokens.Type("fs:index:File")
	refused := must(fs.Check(ctx, plugin.CheckRequest{URN: urn, Name: "note", Type: file}))
	fmt.Println("failures:", len(refused.Failures))
	inputs := property.NewMap(map[string]property.Value{
		"path":    property.New(filepath.Join(folder, "note")),
		"content": property.New("hunter2").WithSecret(true),
	})
	made := must(fs.Create(ctx, plugin.CreateRequest{URN: urn, Name: "note", Type: file, Properties: inputs}))
	fmt.Println("secret hash:", made.Properties.Get("sha256").Secret())
	_, err := fs.Create(ctx, plugin.CreateRequest{URN: urn, Name: "note", Type: file, Properties: inputs})
	fmt.Println("again:", err)

	query := property.NewMap(map[string]property.Value{"path": property.New(folder)})
	for listed, err := range must(fs.List(ctx, plugin.ListRequest{Token: file, Query: query})).Items {
		fmt.Println("listed:", must(listed, err).Name)
	}
	must(fs.Delete(ctx, plugin.DeleteRequest{URN: urn, Name: "note", Type: file, ID: made.ID, Inputs: inputs, Outputs: made.Properties}))
	fmt.Println("cancel:", fs.SignalCancellation(ctx))
}
