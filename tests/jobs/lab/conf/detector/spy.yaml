_target_: lab.Spy
