<#
.SYNOPSIS
Creates the queues of the conformance suite on this computer, replacing any from an earlier run.

.DESCRIPTION
Run it in Windows PowerShell 5.1, as an administrator, with Message Queuing and its HTTP support
installed. Only private queues whose names start with msmq-test are touched.

.PARAMETER User
The account in MSMQ_TEST_URL. It has to be an administrator, to list queues.
#>
[CmdletBinding()]
param([Parameter(Mandatory)][string] $User)

Set-StrictMode -Version Latest
$ErrorActionPreference = 'Stop'
Add-Type -AssemblyName System.Messaging

function New-TestQueue {
    [OutputType('System.Messaging.MessageQueue')]
    param([string] $Name, [switch] $Transactional, [switch] $DenySend)

    [string] $path = ".\private$\$Name"
    if ([System.Messaging.MessageQueue]::Exists($path)) { [System.Messaging.MessageQueue]::Delete($path) }
    [System.Messaging.MessageQueue] $queue = [System.Messaging.MessageQueue]::Create($path, $Transactional.IsPresent)
    $queue.SetPermissions($User, 'FullControl')
    [string] $entry = if ($DenySend) { 'Deny' } else { 'Allow' }
    foreach ($sender in 'Everyone', 'ANONYMOUS LOGON') { $queue.SetPermissions($sender, 'WriteMessage', $entry) }
    $queue
}

(New-TestQueue 'msmq-test').UseJournalQueue = $true
(New-TestQueue 'msmq-test-small').MaximumQueueSize = 1
$null = New-TestQueue 'msmq-test-tx' -Transactional
$null = New-TestQueue 'msmq-test-admin'
$null = New-TestQueue 'msmq-test-denied' -DenySend

# One text through each of .NET's formatters, and once more over HTTP.
[System.Messaging.MessageQueue] $samples = New-TestQueue 'msmq-test-samples'
[System.Messaging.MessageQueue] $overHttp = "FormatName:DIRECT=HTTP://$env:COMPUTERNAME/msmq/private`$/msmq-test-samples"
[string] $text = "gr$([char]0xFC)$([char]0xDF)"
foreach ($way in ($samples, 'Xml'), ($samples, 'Binary'), ($samples, 'ActiveX'), ($overHttp, 'Xml')) {
    [System.Messaging.IMessageFormatter] $formatter = New-Object "System.Messaging.$($way[1])MessageFormatter"
    [System.Messaging.Message] $message = [System.Messaging.Message]::new($text, $formatter)
    $message.Recoverable = $true
    $way[0].Send($message)
}
