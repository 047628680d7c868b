// The provider "depot" is an SDKv2 provider and a framework provider inside Pulumi's Terraform bridge, joined
// by the bridge's own muxer. It keeps its resources in the folder that DEPOT_CLOUD names.
package main

import (
	"context"
	"encoding/json"
	"io"

	pfbridge "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/pf/tfbridge"
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge"
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfgen"
	sdkshim "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfshim/sdk-v2"
	"github.com/pulumi/pulumi-terraform-bridge/v3/pkg/x/muxer"
	"github.com/pulumi/pulumi-terraform-bridge/v3/unstable/metadata"
	"github.com/pulumi/pulumi/pkg/v3/resource/provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/diag"
	"github.com/pulumi/pulumi/sdk/v3/go/common/diag/colors"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/cmdutil"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil/rpcerror"
	pulumirpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc/codes"
)

func main() {
	if err := serve(context.Background()); err != nil {
		cmdutil.ExitError(err.Error())
	}
}

func serve(ctx context.Context) error {
	info := providerInfo(ctx)
	schema, err := generate(info)
	if err != nil {
		return err
	}
	newServer := pfbridge.MakeMuxedServer(ctx, info.Name, info, schema)
	return provider.Main(info.Name, func(host *provider.HostClient) (pulumirpc.ResourceProviderServer, error) {
		server, err := newServer(host)
		return healthReporter{server}, err
	})
}

func providerInfo(ctx context.Context) tfbridge.ProviderInfo {
	return tfbridge.ProviderInfo{
		Name:         "depot",
		Version:      "1.0.0",
		P:            pfbridge.MuxShimWithPF(ctx, sdkshim.NewProvider(sdkProvider()), frameworkProvider{}),
		MetadataInfo: tfbridge.NewProviderMetadata([]byte("{}")),
		Resources: map[string]*tfbridge.ResourceInfo{
			"depot_sdk_bucket": {
				Tok:    "depot:sdk:Bucket",
				Fields: map[string]*tfbridge.SchemaInfo{"name": tfbridge.AutoName("name", 63, "-")},
			},
			"depot_sdk_function": {
				Tok: "depot:sdk:Function",
				Fields: map[string]*tfbridge.SchemaInfo{
					"code":   {Asset: &tfbridge.AssetTranslation{Kind: tfbridge.FileArchive, Format: resource.ZIPArchive}},
					"readme": {Asset: &tfbridge.AssetTranslation{Kind: tfbridge.FileAsset}},
				},
			},
			"depot_framework_bucket": {
				Tok:    "depot:framework:Bucket",
				Fields: map[string]*tfbridge.SchemaInfo{"name": tfbridge.AutoName("name", 63, "-")},
			},
			"depot_framework_grant": {
				Tok:       "depot:framework:Grant",
				ComputeID: tfbridge.MissingIDComputeID(),
			},
			// Published providers have tokens of this form. The two crates have the same short one.
			"depot_sdk_locker":      {Tok: "depot:storage/locker:Locker"},
			"depot_sdk_large_crate": {Tok: "depot:storage/large:Crate"},
			"depot_sdk_small_crate": {Tok: "depot:storage/small:Crate"},
		},
		DataSources: map[string]*tfbridge.DataSourceInfo{
			"depot_sdk_login":      {Tok: "depot:auth/getLogin:getLogin"},
			"depot_framework_keys": {Tok: "depot:index/getKeys:getKeys"},
		},
	}
}

// generate makes the two things that a published provider makes when it is built. It stores the muxer's table
// in the provider's metadata, and returns the Pulumi schema.
func generate(info tfbridge.ProviderInfo) ([]byte, error) {
	type dispatcher interface {
		ResolveDispatch(*tfbridge.ProviderInfo) (muxer.DispatchTable, error)
	}
	table, err := info.P.(dispatcher).ResolveDispatch(&info)
	if err != nil {
		return nil, err
	}
	if err := metadata.Set(info.GetMetadata(), "mux", table); err != nil {
		return nil, err
	}
	generated, err := tfgen.GenerateSchemaWithOptions(tfgen.GenerateSchemaOptions{
		ProviderInfo:    info,
		DiagnosticsSink: diag.DefaultSink(io.Discard, io.Discard, diag.FormatOptions{Color: colors.Never}),
		// Otherwise the generator tries to download the Terraform provider's documentation.
		XInMemoryDocs: true,
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(generated.PackageSpec)
}

// healthReporter turns the bridge's answer to Read into ErrorResourceInitFailed while the fault "unhealthy" is
// set. The bridge itself gives that error only from Create and Update.
type healthReporter struct {
	pulumirpc.ResourceProviderServer
}

func (h healthReporter) Read(ctx context.Context, request *pulumirpc.ReadRequest) (*pulumirpc.ReadResponse, error) {
	response, err := h.ResourceProviderServer.Read(ctx, request)
	if err != nil || !hasFault("unhealthy") {
		return response, err
	}
	const reason = "the health check fails"
	return nil, rpcerror.WithDetails(rpcerror.New(codes.Unknown, reason), &pulumirpc.ErrorResourceInitFailed{
		Id:         response.Id,
		Properties: response.Properties,
		Inputs:     response.Inputs,
		Reasons:    []string{reason},
	})
}
