// A provider on terraform-plugin-framework that has identities, a list, an action, a move and an ephemeral resource.
// Each room is a file in the configured directory, and the file "journal" there notes what the provider was asked.
//
// HOTEL_PROTOCOL=5 chooses that protocol, and HOTEL_IDENTITY=1 the newer version of a room's identity.
// HOTEL_FAILURES=N makes the first N calls of GetResourceIdentitySchemas fail.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/action"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"
)

const address = "example.com/tests/hotel"

type failingServer struct {
	tfprotov6.ProviderServer
	failures int
}

func (s *failingServer) GetResourceIdentitySchemas(ctx context.Context, req *tfprotov6.GetResourceIdentitySchemasRequest) (*tfprotov6.GetResourceIdentitySchemasResponse, error) {
	if s.failures > 0 {
		s.failures--
		return nil, errors.New("the register is mislaid")
	}
	return s.ProviderServer.GetResourceIdentitySchemas(ctx, req)
}

func main() {
	if failures, err := strconv.Atoi(os.Getenv("HOTEL_FAILURES")); err == nil {
		server := &failingServer{providerserver.NewProtocol6(hotel{})(), failures}
		if err := tf6server.Serve(address, func() tfprotov6.ProviderServer { return server }); err != nil {
			log.Fatal(err)
		}
		return
	}
	options := providerserver.ServeOpts{Address: address, ProtocolVersion: 6}
	if os.Getenv("HOTEL_PROTOCOL") == "5" {
		options.ProtocolVersion = 5
	}
	if err := providerserver.Serve(context.Background(), func() provider.Provider { return hotel{} }, options); err != nil {
		log.Fatal(err)
	}
}

var settings struct {
	Directory types.String `tfsdk:"directory"`
	Token     types.String `tfsdk:"token"`
	Port      types.Int64  `tfsdk:"port"`
}

func file(name string) string { return filepath.Join(settings.Directory.ValueString(), name) }

func note(format string, values ...any) {
	journal, err := os.OpenFile(file("journal"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		log.Fatal(err)
	}
	defer journal.Close()
	fmt.Fprintf(journal, format+"\n", values...)
}

type hotel struct{}

func (hotel) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "hotel"
}

func (hotel) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"directory": schema.StringAttribute{Required: true},
		"token":     schema.StringAttribute{Optional: true},
		"port":      schema.Int64Attribute{Optional: true},
	}
}

// A token that starts with "key-" works only while the ephemeral key that has this value is open. So does a port.
func (hotel) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	resp.Diagnostics.Append(req.Config.Get(ctx, &settings)...)
	if token := settings.Token.ValueString(); strings.HasPrefix(token, "key-") && !isOpen(token) {
		resp.Diagnostics.AddError("The key has been revoked", token)
	}
	if !settings.Port.IsNull() && !settings.Port.IsUnknown() && !isOpen(portFile(settings.Port.ValueInt64())) {
		resp.Diagnostics.AddError("Nothing listens on the port", "")
	}
}

func (hotel) DataSources(context.Context) []func() datasource.DataSource { return nil }

func (hotel) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return room{"hotel_room", "name"} },
		func() resource.Resource { return room{"hotel_suite", "title"} },
	}
}

func (hotel) ListResources(context.Context) []func() list.ListResource {
	return []func() list.ListResource{func() list.ListResource { return room{"hotel_room", "name"} }}
}

func (hotel) Actions(context.Context) []func() action.Action {
	return []func() action.Action{func() action.Action { return bell{} }}
}

func (hotel) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{func() ephemeral.EphemeralResource { return key{} }}
}
