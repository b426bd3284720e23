% Calls kedge_relay.c, and checks its answers. KEDGE_DEVICES=0,0,0 makes three devices of one.
for call = 1:3
  x = call * magic(300);
  [y, devices, runs] = kedge_relay(x);
  expected = x;
  for device = 1:devices
    expected = 2 * expected + device;
  end
  assert(isequal(y, expected) && runs == call);
  fprintf('run %d of the plan is right; devices: %d\n', runs, devices);
end

clear kedge_relay
[~, ~, runs] = kedge_relay(x);
assert(runs == 1);
fprintf('after clear, a new runtime starts again at run %d\n', runs);
