use rgmon_tests::*;
#[test]
fn smoke() {
    let s = Scratch::new();
    let p = s.build("three_calls.c").link(Link::Glibc).compile();
    p.command().run().assert_clean();
    let f = p.gprof(["gmon.out"]);
    println!("{f:?} {:?}", pprof());
    assert_eq!(f.calls("work"), 3);
}
