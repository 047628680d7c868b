// A provider whose cloud is a folder of files, and whose every call can be made to fail or to wait. The model test
// runs it under provhost and under OpenTofu.
//
// It has two resource types on SDKv2 and two on terraform-plugin-framework, all with the same attributes. In each
// pair, one type uses the object's name as its id, and the other gets an id from the cloud.
package main

import (
	"context"
	"log"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5"
	"github.com/hashicorp/terraform-plugin-go/tfprotov5/tf5server"
)

func main() {
	server := &router{
		ProviderServer: sdkProvider().GRPCProvider(),
		framework:      providerserver.NewProtocol5(frameworkProvider{})(),
	}
	err := tf5server.Serve("example.com/tests/cloud", func() tfprotov5.ProviderServer { return server })
	if err != nil {
		log.Fatal(err)
	}
}

// router sends each call to the SDK that has the resource type, and injects the faults of every call but Apply.
// Those of Apply are injected inside the resources, so that each SDK decides what state goes with the error.
type router struct {
	// The embedded server is SDKv2's. It also answers the calls that name no resource type.
	tfprotov5.ProviderServer
	framework tfprotov5.ProviderServer
}

func (r *router) serverFor(typeName string) tfprotov5.ProviderServer {
	if typeName == "cloud_framework_named" || typeName == "cloud_framework_generated" {
		return r.framework
	}
	return r.ProviderServer
}

func (r *router) GetProviderSchema(ctx context.Context, req *tfprotov5.GetProviderSchemaRequest) (*tfprotov5.GetProviderSchemaResponse, error) {
	merged, err := r.ProviderServer.GetProviderSchema(ctx, req)
	if err != nil {
		return nil, err
	}
	framework, err := r.framework.GetProviderSchema(ctx, req)
	if err != nil {
		return nil, err
	}
	maps.Copy(merged.ResourceSchemas, framework.ResourceSchemas)
	merged.Diagnostics = append(merged.Diagnostics, framework.Diagnostics...)
	merged.ServerCapabilities.PlanDestroy = true
	return merged, nil
}

func (r *router) StopProvider(context.Context, *tfprotov5.StopProviderRequest) (*tfprotov5.StopProviderResponse, error) {
	markStopped()
	return &tfprotov5.StopProviderResponse{}, nil
}

func (r *router) ValidateResourceTypeConfig(ctx context.Context, req *tfprotov5.ValidateResourceTypeConfigRequest) (*tfprotov5.ValidateResourceTypeConfigResponse, error) {
	resp, err := withFaults(ctx, "validate", r.serverFor(req.TypeName).ValidateResourceTypeConfig, req)
	if err != nil {
		return &tfprotov5.ValidateResourceTypeConfigResponse{Diagnostics: diagnostics(err)}, nil
	}
	return resp, nil
}

func (r *router) UpgradeResourceState(ctx context.Context, req *tfprotov5.UpgradeResourceStateRequest) (*tfprotov5.UpgradeResourceStateResponse, error) {
	resp, err := withFaults(ctx, "upgrade", r.serverFor(req.TypeName).UpgradeResourceState, req)
	if err != nil {
		return &tfprotov5.UpgradeResourceStateResponse{Diagnostics: diagnostics(err)}, nil
	}
	return resp, nil
}

func (r *router) ReadResource(ctx context.Context, req *tfprotov5.ReadResourceRequest) (*tfprotov5.ReadResourceResponse, error) {
	resp, err := withFaults(ctx, "read", r.serverFor(req.TypeName).ReadResource, req)
	if err != nil {
		return &tfprotov5.ReadResourceResponse{Diagnostics: diagnostics(err)}, nil
	}
	return resp, nil
}

func (r *router) ImportResourceState(ctx context.Context, req *tfprotov5.ImportResourceStateRequest) (*tfprotov5.ImportResourceStateResponse, error) {
	resp, err := withFaults(ctx, "import", r.serverFor(req.TypeName).ImportResourceState, req)
	if err != nil {
		return &tfprotov5.ImportResourceStateResponse{Diagnostics: diagnostics(err)}, nil
	}
	return resp, nil
}

// PlanResourceChange counts the plan of a create as a call of its own, so that a fault can pick out the second half
// of a replacement's plan.
func (r *router) PlanResourceChange(ctx context.Context, req *tfprotov5.PlanResourceChangeRequest) (*tfprotov5.PlanResourceChangeResponse, error) {
	isCreate, err := req.PriorState.IsNull()
	if err != nil {
		return nil, err
	}
	name := "plan"
	if isCreate {
		name = "plan-create"
	}
	resp, err := withFaults(ctx, name, r.serverFor(req.TypeName).PlanResourceChange, req)
	if err != nil {
		return &tfprotov5.PlanResourceChangeResponse{Diagnostics: diagnostics(err)}, nil
	}
	return resp, nil
}

func (r *router) ApplyResourceChange(ctx context.Context, req *tfprotov5.ApplyResourceChangeRequest) (*tfprotov5.ApplyResourceChangeResponse, error) {
	return r.serverFor(req.TypeName).ApplyResourceChange(ctx, req)
}

func withFaults[Request, Response any](ctx context.Context, name string, serve func(context.Context, *Request) (*Response, error), req *Request) (*Response, error) {
	call := beginCall(name)
	defer call.end()
	if err := call.reach(ctx, "before"); err != nil {
		return nil, err
	}
	resp, err := serve(ctx, req)
	if err != nil {
		return nil, err
	}
	return resp, call.reach(ctx, "after")
}

func diagnostics(err error) []*tfprotov5.Diagnostic {
	return []*tfprotov5.Diagnostic{{Severity: tfprotov5.DiagnosticSeverityError, Summary: err.Error()}}
}
