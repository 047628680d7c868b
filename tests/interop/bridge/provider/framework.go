package main

// The framework half of the provider: the same bucket as in SDKv2, and a grant, which has no "id" attribute.

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

type frameworkProvider struct{}

func (frameworkProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "depot"
}

func (frameworkProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema.Attributes = map[string]providerschema.Attribute{"account": providerschema.StringAttribute{Optional: true}}
}

func (frameworkProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var name types.String
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("account"), &name)...)
	resp.ResourceData = openAccount(name.ValueString())
}

func (frameworkProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{func() datasource.DataSource { return frameworkKeys{} }}
}

func (frameworkProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{frameworkBucket, frameworkGrant}
}

var requiresReplace = []planmodifier.String{stringplanmodifier.RequiresReplace()}

type bucketModel struct {
	ID       types.String      `tfsdk:"id"`
	Name     *string           `tfsdk:"name"`
	Zone     *string           `tfsdk:"zone"`
	Size     *int64            `tfsdk:"size"`
	Password *string           `tfsdk:"password"`
	Parent   *string           `tfsdk:"parent"`
	Tags     map[string]string `tfsdk:"tags"`
	Rules    []rule            `tfsdk:"rules"`
}

func frameworkBucket() resource.Resource {
	keepsState := []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
	ruleObject := schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
		"port":  schema.Int64Attribute{Required: true},
		"token": schema.StringAttribute{Optional: true, Sensitive: true},
	}}
	return &frameworkResource[bucketModel]{
		typeName: "depot_framework_bucket",
		key:      "name",
		attributes: map[string]schema.Attribute{
			"id":       schema.StringAttribute{Computed: true, PlanModifiers: keepsState},
			"name":     schema.StringAttribute{Required: true, PlanModifiers: requiresReplace},
			"zone":     schema.StringAttribute{Optional: true, PlanModifiers: requiresReplace},
			"size":     schema.Int64Attribute{Optional: true},
			"password": schema.StringAttribute{Optional: true, Sensitive: true},
			"parent":   schema.StringAttribute{Optional: true},
			"tags":     schema.MapAttribute{Optional: true, ElementType: types.StringType},
			"rules":    schema.ListNestedAttribute{Optional: true, NestedObject: ruleObject},
		},
		fromModel: func(model bucketModel) (string, object) {
			return *model.Name, object{
				Zone:     model.Zone,
				Size:     model.Size,
				Password: model.Password,
				Parent:   model.Parent,
				Tags:     model.Tags,
				Rules:    model.Rules,
			}
		},
		toModel: func(name string, bucket object) bucketModel {
			return bucketModel{
				ID:       types.StringValue(name),
				Name:     &name,
				Zone:     bucket.Zone,
				Size:     bucket.Size,
				Password: bucket.Password,
				Parent:   bucket.Parent,
				Tags:     bucket.Tags,
				Rules:    bucket.Rules,
			}
		},
	}
}

type grantModel struct {
	User string `tfsdk:"user"`
	Role string `tfsdk:"role"`
}

func frameworkGrant() resource.Resource {
	return &frameworkResource[grantModel]{
		typeName: "depot_framework_grant",
		key:      "user",
		attributes: map[string]schema.Attribute{
			"user": schema.StringAttribute{Required: true, PlanModifiers: requiresReplace},
			"role": schema.StringAttribute{Required: true},
		},
		fromModel: func(model grantModel) (string, object) {
			return model.User, object{Role: model.Role}
		},
		toModel: func(name string, grant object) grantModel {
			return grantModel{User: name, Role: grant.Role}
		},
	}
}

// frameworkResource is a resource whose state is a Model.
type frameworkResource[Model any] struct {
	typeName string
	// key is the attribute that holds the object's name.
	key        string
	attributes map[string]schema.Attribute
	fromModel  func(Model) (string, object)
	toModel    func(string, object) Model
	cloud      account
}

func (r *frameworkResource[Model]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = r.typeName
}

func (r *frameworkResource[Model]) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Attributes = r.attributes
}

func (r *frameworkResource[Model]) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	if cloud, isConfigured := req.ProviderData.(account); isConfigured {
		r.cloud = cloud
	}
}

func (r *frameworkResource[Model]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var model Model
	resp.Diagnostics.Append(req.Plan.Get(ctx, &model)...)
	if resp.Diagnostics.HasError() {
		return
	}
	name, wanted := r.fromModel(model)
	err := r.cloud.create(name, wanted)
	if err == nil || errors.Is(err, errHalfMade) {
		resp.Diagnostics.Append(resp.State.Set(ctx, r.toModel(name, wanted))...)
	}
	report(&resp.Diagnostics, err)
}

func (r *frameworkResource[Model]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var name string
	resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root(r.key), &name)...)
	found, err := r.cloud.read(name)
	switch {
	case err != nil:
		report(&resp.Diagnostics, err)
	case found == nil:
		resp.State.RemoveResource(ctx)
	default:
		resp.Diagnostics.Append(resp.State.Set(ctx, r.toModel(name, *found))...)
	}
}

func (r *frameworkResource[Model]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var model Model
	resp.Diagnostics.Append(req.Plan.Get(ctx, &model)...)
	if resp.Diagnostics.HasError() {
		return
	}
	name, wanted := r.fromModel(model)
	if err := r.cloud.update(name, wanted); err != nil {
		report(&resp.Diagnostics, err)
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, r.toModel(name, wanted))...)
}

func (r *frameworkResource[Model]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var name string
	resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root(r.key), &name)...)
	if resp.Diagnostics.HasError() {
		return
	}
	report(&resp.Diagnostics, r.cloud.delete(name))
}

func (r *frameworkResource[Model]) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root(r.key), req, resp)
}

func report(diagnostics *diag.Diagnostics, err error) {
	if err != nil {
		diagnostics.AddError("The depot failed", err.Error())
	}
}
