AWSTemplateFormatVersion: "2010-09-09"
Description: What mimo's cluster.yaml needs in an AWS account - a bucket, a firewall and two roles.

Parameters:
  SshFrom:
    Description: The addresses from which you log in, such as 203.0.113.7/32.
    Type: String
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/(1[6-9]|2\d|3[0-2])'
    ConstraintDescription: must be an IPv4 range no wider than /16

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain # The results outlive the stack.
    UpdateReplacePolicy: Retain
    Properties:
      LifecycleConfiguration:
        Rules:
          - Status: Enabled # A killed driver can leave half an upload, invisible but billed.
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}

  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: mimo nodes, in the default VPC
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}

  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {Fn::GetAtt: [SecurityGroup, GroupId]}
      SourceSecurityGroupId: {Fn::GetAtt: [SecurityGroup, GroupId]}
      IpProtocol: "-1"

  UseBucket:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - s3:ListBucket
              - s3:GetBucketLocation
              - s3:GetObject
              - s3:PutObject
              - s3:DeleteObject
              - s3:AbortMultipartUpload
            Resource:
              - Fn::GetAtt: [Bucket, Arn]
              - Fn::Sub: ${Bucket.Arn}/*

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      ManagedPolicyArns: [{Ref: UseBucket}] # Training workers write checkpoints.
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      ManagedPolicyArns: [{Ref: UseBucket}]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: autoscale
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ec2:Describe*", "ec2:RunInstances"]
                Resource: "*"
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow # Only machines that Ray launched.
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: {"Null": {"ec2:ResourceTag/ray-cluster-name": "false"}}
              - Effect: Allow
                Action: iam:PassRole
                Resource: {Fn::GetAtt: [WorkerRole, Arn]}
              - Effect: Allow # An account's first spot request creates this role.
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
              - Effect: Allow # The images are named by public parameters.
                Action: ssm:GetParameters
                Resource: {Fn::Sub: "arn:${AWS::Partition}:ssm:*::parameter/aws/service/*"}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: mimo-worker, Roles: [{Ref: WorkerRole}]}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: mimo-head, Roles: [{Ref: HeadRole}]}

Outputs:
  Region: {Value: {Ref: "AWS::Region"}}
  SecurityGroup: {Value: {Fn::GetAtt: [SecurityGroup, GroupId]}}
  Bucket: {Value: {Ref: Bucket}}
