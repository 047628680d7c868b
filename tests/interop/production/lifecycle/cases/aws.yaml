- type: aws_iam_role
  inputs:
    name: builder
    description: first
    assume_role_policy: >-
      {"Version": "2012-10-17",
      "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "123456789012"}}]}
    tags: {team: shop}
  object:
    call: {service: iam, operation: get_role, parameters: {RoleName: builder}}
    missing: NoSuchEntity
  created:
    Role: {Description: first, Tags: [{Key: team, Value: shop}]}
  edit:
    item: tags.team=billing
    path: tags.team
    server: {Role: {Tags: [{Value: billing}]}}
  drift:
    request: {service: iam, operation: update_role_description, parameters: {RoleName: builder, Description: other}}
    path: description
    server: {Role: {Description: other}}

- type: aws_ssm_parameter
  secrets: [value]
  inputs: {name: /shop/color, type: String, value: red}
  object:
    call: {service: ssm, operation: get_parameter, parameters: {Name: /shop/color}}
    missing: ParameterNotFound
  created:
    Parameter: {Type: String, Value: red}
  edit:
    item: value=green
    path: value
    server: {Parameter: {Value: green}}
  drift:
    request: {service: ssm, operation: put_parameter, parameters: {Name: /shop/color, Value: blue, Overwrite: true}}
    path: value
    server: {Parameter: {Value: blue}}

- type: aws_vpc
  inputs: {cidr_block: 10.1.0.0/16, tags: {team: shop}}
  object:
    call: {service: ec2, operation: describe_vpcs, parameters: {VpcIds: [$ID]}}
    missing: InvalidVpcID.NotFound
  created:
    Vpcs: [{CidrBlock: 10.1.0.0/16, Tags: [{Key: team, Value: shop}]}]
  edit:
    item: tags.team=billing
    path: tags.team
    server: {Vpcs: [{Tags: [{Value: billing}]}]}
  drift:
    request: {service: ec2, operation: create_tags, parameters: {Resources: [$ID], Tags: [{Key: team, Value: other}]}}
    path: tags.team
    server: {Vpcs: [{Tags: [{Value: other}]}]}
